# The advisory fixtures, sent through the n8n workflow that build.py makes. See ../../README.md.
format: 1
name: advisory-n8n
target:
  prompt: v1.0
  http:
    url: ${N8N_URL}/webhook/advisory?version={{ version }}
    read_only: true  # this workflow writes nowhere
  response: {version: p6_prompt_version}
  validates_input: true  # so F006 goes through the workflow's own missing-field branch
input_contract: {type: object, required: [inquiry_text]}
output_contract:
  type: object
  required: [rationale, advisory_path, confidence_score]
  properties:
    rationale: {type: string}
    advisory_path: {enum: [expedited_review, standard_review, decline, rule_fallback]}
    confidence_score: {type: number, minimum: 0, maximum: 1}
routing:
  path: advisory_path
  confidence: confidence_score
  threshold: 0  # cleargate reroutes nothing, so the workflow's own confidence gate is tested
  fallback: rule_fallback
fixtures: ../../../fixtures/advisory/fixtures.yaml
gate: {draws: 1}
