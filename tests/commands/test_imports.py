import subprocess
import sys

CHECK = """
import importlib, logging, os, pkgutil
import cv2, distributed, highdicom, huggingface_hub, matplotlib.figure, onnx, pydicom.pixels, pynetdicom, scipy.stats
import sklearn.linear_model, sklearn.model_selection, torch, fastapi, requests, uvicorn
import dicomnode

def state():
    decoder = pydicom.pixels.get_decoder(pydicom.uid.JPEGLosslessSV1)
    settings = [vars(pynetdicom._config), vars(pydicom.config.settings), os.environ]
    threads = [cv2.getNumThreads(), torch.get_num_threads()]
    return repr([settings, threads, decoder.available_plugins, logging.root.handlers])

before = state()
for module in pkgutil.walk_packages(dicomnode.__path__, "dicomnode."):
    importlib.import_module(module.name)
assert state() == before
"""


def test_no_module_changes_global_settings_when_it_is_imported():
    done = subprocess.run([sys.executable, "-c", CHECK], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
