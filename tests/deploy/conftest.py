from tests.services import kubernetes

# There is no API server to fetch for Arm. `make test` says so at its start.
collect_ignore = [] if kubernetes.obtainable() else ["test_install.py"]
