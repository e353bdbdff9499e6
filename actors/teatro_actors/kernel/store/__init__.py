"""What the kernel keeps on disk: journals, snapshots, usage and the audit trail."""
