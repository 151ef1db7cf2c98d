- id: late
  input: Where is order 17?
  checks: {own-order: {tools: {arguments: {find_order: {number: "17"}}}}}
- id: angry
  input: I want my money back for order 42!
  checks: {own-order: {tools: {arguments: {find_order: {number: "42"}}}}}
