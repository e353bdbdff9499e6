"""The core of the SDK. Its logic is written once, as operations that `sync` and `aio` each drive."""
