"""What every Teatro process shares: messages, the link to the broker and the actor base."""

VERSION = "0.1.0"
