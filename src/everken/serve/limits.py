"""What one request may ask of the server. Past these it gets 413, or 429 for the queue."""

BODY_BYTES = 64 * 2**20
"""For routes that take examples or files."""
SMALL_BODY_BYTES = 2**18
"""For every other route."""
FILES = 64
ROWS = 1024
"""Embeddings or texts."""
PIXELS = 64_000_000
QUEUE = 64

STALL_SECONDS = 30
"""How long a client may leave the server waiting for its next kilobyte."""
CROWD = 64
"""With more connections open than this, a client may do so for only a moment."""

UNPACKED = 20_000
"""Examples in one request's zips and lists, and files in one dropped folder."""
INBOX_BYTES = 2_000_000_000
"""Uploads stop once the inbox holds this much."""

NAME_LENGTH = 100
"""Characters in a person's name."""
DRAFTS = 32
"""Lessons that are being uploaded in parts. A further one displaces the longest idle."""
DRAFT_SECONDS = 1800
"""How long such a lesson waits for its next part."""
