# yaml-language-server: $schema=suite.schema.json
format: 1
name: @NAME@
target:
@TARGET@
input_contract:
  type: object
  required: [message]
output_contract:
  type: object
  additionalProperties: false
  required: [team, confidence]
  properties:
    team: {type: string, enum: [billing, technical, sales]}
    confidence: {type: number, minimum: 0, maximum: 1}
routing:  # what production does with an unsure answer; remove this if it does nothing
  path: team
  confidence: confidence
  threshold: 0.6
  fallback: human
fixtures: fixtures.yaml
