name: shop
target:
  python: app.py:answer
  interpreter: ${INTEGRATION_APPLICATIONS_PYTHON}
  concurrency: 2
output_contract: {type: string}
checks:
  looks-up: {tools: {all_of: [find_order], none_of: [refund]}}
  answers: {text: {contains: [shipped]}}
  cheap: {limits: {cost: 0.001}}
fixtures: ../cases.yaml
