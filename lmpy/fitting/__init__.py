"""What all kinds of model share in fitting.

The user's arguments become a `Request`. `prepare` evaluates it into a `Problem`, and a kind of model solves that into a
`Fit`, which holds the `Estimates`.
"""
