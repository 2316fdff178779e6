"""The model hop. `hop` forwards requests, `reply` carries one judged reply back, and `capture` saves faulty ones."""
