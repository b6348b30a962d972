"""`ray start`, without the head's API server.

That server asks cloud metadata addresses where it runs, even with the dashboard and usage reporting
off. Ray has no switch for it, and tasks do not need it.
"""

from unittest import mock

# If a later Ray renames the method, this fails before anything starts.
without_api_server = mock.patch("ray._private.node.Node.start_api_server")

if __name__ == "__main__":
    from ray.scripts.scripts import start

    with without_api_server:
        start()
