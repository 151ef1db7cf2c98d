- id: refund
  input: {message: "A refund for the café, please."}
  expect: {team: billing, confidence: {min: 0.8}}
  critical: true
  tags: [money]
  rationale: Money comes first.
- id: either
  input: {message: The refund page shows an error.}
  expect: {team: {one_of: [billing, technical]}}
  pin: true
- {fixture_id: vague, input: {message: It is broken.}, expected_team: technical}
- {id: empty, input: {}, expect: {team: person}}
- id: R-2026-W50-26d228663f13
  input:
    message: Order 0 is late
  expect:
    team: technical
  tags: [regression]
  rationale: In 2026-W50 production chose sales under v1, and a review by Your Name disagreed. Not
    a sale
