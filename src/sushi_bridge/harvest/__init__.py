"""Getting replies from providers, however long it takes.

harvester.py is what a request talks to. It queues an order, and workers.py runs the queue. Each attempt.py
makes its calls through a visit.py, and settling.py writes down how it ended: patience.py says what follows a setback,
and shelf.py keeps the replies.
"""
