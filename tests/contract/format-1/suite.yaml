format: 1
name: desk
target:
  python: app.py:answer
  prompt: v1
  settings: {sure: 0.9}
  version_files: [words.json]
input_contract: {type: object, required: [message], properties: {message: {type: string}}}
output_contract:
  type: object
  required: [team, confidence]
  properties:
    team: {enum: [billing, technical, sales]}
    confidence: {type: number, minimum: 0, maximum: 1}
routing: {path: team, confidence: confidence, threshold: 0.65, fallback: person}
checks:
  clean: {text: {no_traceback: true}, critical: true}
gate:
  scores: {clean: {floor: 0.9}}
  watch: [confidence]
drift:
  id: id
  time: time
  version: version
  segments: [channel]
  inputs: {message: message}
  personal: [email]
