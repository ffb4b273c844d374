"""packages.py NAME faulty|cured: an ordinary use of one Python package, with its own timer."""

import contextlib
import json
import sys
import time

import numpy as np

CURED = sys.argv[2] == "cured"
told = {}


@contextlib.contextmanager
def fault():
    start = time.monotonic()
    yield
    told["fault"] = told.get("fault", 0) + time.monotonic() - start


def pyscf():
    from pyscf import cc, gto, scf
    ethanol = ("C 0 0 0; C 1.52 0 0; O 2.0 1.33 0; H -.39 1.02 0; H -.39 -.51 .88; "
               "H -.39 -.51 -.88; H 1.9 -.53 .88; H 1.9 -.53 -.88; H 2.96 1.3 0")
    cc.CCSD(scf.RHF(gto.M(atom=ethanol, basis="6-31g*", verbose=0)).run(), frozen=3).run()


def sklearn():
    from sklearn.datasets import make_classification
    from sklearn.model_selection import GridSearchCV
    from sklearn.svm import SVC
    x, y = make_classification(9000, 40, n_informative=20, random_state=0)
    GridSearchCV(SVC(), {"C": [0.1, 1, 10]}, cv=3, n_jobs=2, refit=False).fit(x, y)


def xgboost():
    """Two processes, each with a team as large as the machine."""
    import multiprocessing
    import xgboost

    def boost():
        x = np.random.default_rng(0).random((3000, 30))
        xgboost.train({"max_depth": 6}, xgboost.DMatrix(x, np.sin(x).sum(1)), 200)

    workers = [multiprocessing.Process(target=boost) for _ in range(2)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()


def ggml():
    """Small products in llama.cpp's library, with its default of four threads."""
    import ctypes
    import glob
    pointer, size = ctypes.c_void_p, ctypes.c_int64

    class Memory(ctypes.Structure):
        _fields_ = [("bytes", size), ("buffer", pointer), ("no_alloc", ctypes.c_bool)]

    cpu = ctypes.CDLL(min(glob.glob(f"{sys.argv[3]}/libggml-cpu*.so"), key=len))

    def call(name, *arguments):
        function = getattr(cpu, f"ggml_{name}")
        function.restype = pointer
        return pointer(function(*arguments))

    context = call("init", Memory(1 << 28, None, False))
    x, weights = (call("new_tensor_2d", context, 0, size(256), size(rows)) for rows in (1, 256))
    for _ in range(200):
        x = call("mul_mat", context, weights, x)
    graph = call("new_graph", context)
    call("build_forward_expand", graph, x)
    for _ in range(300):
        call("graph_compute_with_ctx", context, graph, 2 if CURED else 4)


def numba():
    import numba

    @numba.njit(parallel=True, cache=True)
    def triangle(x, fold):
        out = np.zeros(len(x))
        for k in numba.prange(len(x)):
            i = len(x) - k if fold and k % 2 else np.int64(k)
            for j in range(i):
                out[i] += 1 / np.sqrt((x[i] - x[j]) ** 2 + 1e-3)
        return out

    for _ in range(30):
        triangle(np.random.rand(12000), CURED)


def jax():
    import jax
    step = jax.jit(lambda u: u + 0.1 * (jax.numpy.roll(u, 1, 0) - u) + 1e-3 * jax.numpy.sin(u))
    for size in range(60):
        with fault():
            step(np.ones((40 if CURED else 40 + size, 40))).block_until_ready()
    field = np.ones((1000, 1000))
    for _ in range(200):
        field = step(field)
    field.block_until_ready()


def onnxruntime():
    import onnxruntime
    from onnx import TensorProto, helper, numpy_helper
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [128, 512]) for name in "xy")
    weights = numpy_helper.from_array(np.ones((512, 512), "f4"), "w")
    graph = helper.make_graph([helper.make_node("MatMul", ["x", "w"], ["y"])], "g", [x], [y],
                              [weights])
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 13)])
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 2
    options.add_session_config_entry("session.intra_op.allow_spinning", "0" if CURED else "1")
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    for _ in range(150):
        session.run(None, {"x": np.ones((128, 512), "f4")})
        time.sleep(0.02)


def train(workers, delay):
    import torch
    from torch import nn

    class Images(torch.utils.data.Dataset):
        def __len__(self):
            return 3200

        def __getitem__(self, i):
            x = np.fft.ifft2(np.fft.fft2(np.random.rand(3, 96, 96))).real[:, ::3, ::3]
            time.sleep(delay)
            return torch.tensor(x, dtype=torch.float32), i % 10

    net = nn.Sequential(nn.Conv2d(3, 16, 3), nn.ReLU(), nn.Conv2d(16, 32, 3, 2), nn.ReLU(),
                        nn.Flatten(), nn.Linear(6272, 10))
    batches = iter(torch.utils.data.DataLoader(Images(), 32, num_workers=workers))
    for _ in range(100):
        with fault():
            x, y = next(batches)
        nn.functional.cross_entropy(net(x), y).backward()


def torch_loader():
    train(4 if CURED else 1, 0.001)


def torch_rivals():
    train(2, 0)
    told.clear()


def h5py():
    import h5py
    with h5py.File("cube.h5", "w") as file:
        file.create_dataset("cube", data=np.random.randint(0, 99, (200, 8000)).astype("f4"),
                            chunks=(200, 8000), compression="gzip")
    with h5py.File("cube.h5", rdcc_nbytes=(64 if CURED else 1) << 20) as file, fault():
        cube = file["cube"]
        for band in range(100):
            cube[band].mean()


if __name__ == "__main__":
    globals()[sys.argv[1]]()
    print(json.dumps(told))
