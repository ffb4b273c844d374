"""A monitoring tool's query: the jobs on a node that spin most, with the advice for each.

Make its stubs from the installed .proto files, with python3-grpc-tools:

    protos=/usr/share/spind/proto
    python3 -m grpc_tools.protoc -I $protos --python_out . --grpc_python_out . $protos/spind/v1/*
    PYTHONPATH=. python3 query.py node01:9517 TLS_FOLDER
"""

import argparse
import pathlib

import grpc  # type: ignore[import]
from spind.v1 import queries_pb2, service_pb2_grpc  # type: ignore[import]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("address", help="HOST:PORT")
    parser.add_argument("tls", type=pathlib.Path, help="a monitor's TLS folder")
    arguments = parser.parse_args()

    ca, key, cert = ((arguments.tls / f"{name}.pem").read_bytes() for name in ("ca", "key", "cert"))
    credentials = grpc.ssl_channel_credentials(ca, key, cert)
    with grpc.secure_channel(arguments.address, credentials,
                             [("grpc.enable_http_proxy", 0)]) as channel:
        daemon = service_pb2_grpc.SpindStub(channel)
        for one in daemon.ListJobs(queries_pb2.ListJobsRequest(since_s=86400), timeout=10).jobs:
            print(f"job {one.job.id} of {one.job.user or one.job.uid}:",
                  f"{one.time.work_s:.2f} s work, {one.time.spin_s:.2f} s spin")
            for finding in one.findings:
                # These can hold the job's own text, so they are shown quoted.
                print(f"  {finding.id}: {dict(finding.env) or finding.change!r}")


if __name__ == "__main__":
    main()
