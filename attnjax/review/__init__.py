"""A clinician's review of a run: the queue, the corrections, and what is made of them."""
