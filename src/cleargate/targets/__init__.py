"""Gets draws from whatever answers: a model, a function, an endpoint."""
