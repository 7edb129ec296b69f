"""The stream learners' network, as functions of their parameters."""
