"""Long work in a worker process, outside the web server."""

from diag_core.jobs.job_queue import Job, JobQueue, Reporter

__all__ = ["Job", "JobQueue", "Reporter"]
