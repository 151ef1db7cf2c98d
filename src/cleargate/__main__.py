from cleargate.cli import main

main()
