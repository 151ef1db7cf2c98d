# yaml-language-server: $schema=fixtures.schema.json
- id: double-charge
  input: {message: "I was charged twice this month. Please refund one payment."}
  expect: {team: billing}
  tags: [money]
  rationale: A wrong charge must reach the people who can refund it.

- id: crash
  input: {message: "The app crashes with an error whenever I log in."}
  expect:
    team: technical
    confidence: {min: 0.7}
  rationale: A plain fault report should leave no doubt.

- id: more-seats
  input: {message: "What would the price be for 40 more seats on our next invoice?"}
  expect:
    team: {one_of: [sales, billing]}
  tags: [money]
  rationale: Either team can quote a price.

- id: no-message
  input: {}
  expect: {team: human}
  rationale: An input that breaks the contract goes to a person, with no call.
