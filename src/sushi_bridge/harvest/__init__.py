"""Getting months from providers, however long it takes.

A job (jobs.py) waits in the queue (queue.py) as a harvest, whose states and retries are in states.py. The worker
(worker.py) runs one attempt at a time (attempt.py). An attempt asks one or both releases (releases.py), each in the way
that works for this provider (asking.py), through a session that keeps the provider's pace (session.py).

schedule.py queues jobs by the calendar, and ahead.py does so for the `harvest` command. failures.py remembers what went
wrong until it works again, and probe.py tries a job without keeping its months.
"""
