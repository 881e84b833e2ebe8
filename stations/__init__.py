"""One module for each node, named as the node.

Each exposes `STATION`, which is made of the same six parts: `Options`, `Request`, `Outcome`, `project`, `operate` and
`reduce`. A station never imports another station. What several of them need is in `support`.

Temporal's histories store requests and outcomes, so a field that is renamed keeps its stored name as an alias.
"""
