"""The pages of `/config`. They read settings directly, and change them through the services."""
