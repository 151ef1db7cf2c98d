"""Users' Python: finding it, running it, and watching what it reads and asks.

The same modules run in cleargate's process and in a worker on the application's own Python. So
they import only the standard library, and keep to Python 3.9.
"""
