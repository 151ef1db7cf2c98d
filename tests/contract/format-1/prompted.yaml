format: 1
name: prompted
target: {model: openai/test, base_url: "${DESK_URL}", params: {temperature: 0.7}, prompt: v1}
input_contract: {type: object, required: [message], properties: {message: {type: string}}}
output_contract:
  type: object
  required: [team, confidence]
  properties:
    team: {enum: [billing, technical, sales]}
    confidence: {type: number, minimum: 0, maximum: 1}
routing: {path: team, confidence: confidence, threshold: 0.65, fallback: person}
fixtures:
  - {id: A, input: {message: A refund.}, expect: {team: billing}}
baseline: prompted.baseline.json
gate: {draws: 1}
