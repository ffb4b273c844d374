"""deaf_client.py SOCKET COUNT METHOD: makes so many calls, a connection each, and reads none."""

import signal
import sys
import threading

import grpc

OPTIONS = [("grpc.http2.bdp_probe", 0), ("grpc.http2.lookahead_bytes", 1024),
           ("grpc.use_local_subchannel_pool", 1)]
channels = [grpc.insecure_channel("unix:" + sys.argv[1], OPTIONS) for _ in range(int(sys.argv[2]))]


def requests():
    if "Watch" in sys.argv[3]:
        yield b""
    else:
        threading.Event().wait()


streams = [channel.stream_stream(sys.argv[3])(requests()) for channel in channels]
print(flush=True)
signal.pause()
