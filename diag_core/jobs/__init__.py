"""Long work in a worker process, outside the web server."""

from diag_core.jobs.board import Job, JobBoard, Reporter

__all__ = ["Job", "JobBoard", "Reporter"]
