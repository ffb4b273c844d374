"""deaf_client.py SOCKET COUNT: opens so many streams, a connection each, and reads none."""

import signal
import sys

import grpc

OPTIONS = [("grpc.http2.bdp_probe", 0), ("grpc.http2.lookahead_bytes", 1024),
           ("grpc.use_local_subchannel_pool", 1)]
channels = [grpc.insecure_channel("unix:" + sys.argv[1], OPTIONS) for _ in range(int(sys.argv[2]))]
streams = [channel.unary_stream("/spind.v1.Spind/Watch")(b"") for channel in channels]
print(flush=True)
signal.pause()
