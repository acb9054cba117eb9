"""What a run stores on disk: bags, journals, snapshots, incidents and the digest."""
