"""greedy_client.py SOCKET: sends huge requests, several at once, and prints how each ended."""

import sys

import grpc

REQUEST = bytes(200 << 20)
OWN_CONNECTION = [("grpc.use_local_subchannel_pool", 1)]
channels = [grpc.insecure_channel("unix:" + sys.argv[1], OWN_CONNECTION) for _ in range(4)]
for call in [one.unary_unary("/spind.v1.Spind/GetProfile").future(REQUEST) for one in channels]:
    print(call.code().name)
