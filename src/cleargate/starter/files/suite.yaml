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
# For `cleargate drift`, name the columns of production's export, and remove the # from these lines.
# drift:
#   id: ticket_id
#   time: created_at
#   version: prompt_version
#   inputs: {message: ticket_text}  # shown to reviewers, and copied into new fixtures
#   personal: [email]  # kept out of Slack and fixtures
