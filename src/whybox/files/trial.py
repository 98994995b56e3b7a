"""Load a booster and predict from it, as a script: ``python trial.py LIBRARY < FILE``.

The libraries trust their files, and a damaged one can end the process. This process is one that can be
spared. It imports nothing of whybox.
"""

import sys
import tempfile
from pathlib import Path
from typing import Any


def load(library: str, data: bytes) -> Any:
    """The library's plainest object for a model file."""
    if library == "xgboost":
        import xgboost

        return xgboost.Booster(model_file=bytearray(data))
    if library == "lightgbm":
        import lightgbm

        # Told the trees' sizes it reads them in threads, where an error aborts the process.
        lines = (line.rstrip().decode() for line in data.splitlines())
        return lightgbm.Booster(model_str="".join(f"{x}\n" for x in lines if not x.startswith("tree_sizes=")))
    import catboost

    # From bytes it would forget its loss, and a Poisson model would predict logarithms.
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "model")).write_bytes(data)
        return catboost.CatBoost().load_model(str(path), format="cbm" if data.startswith(b"CBM1") else "json")


def _use(library: str, model: Any) -> None:
    import numpy as np

    def rows(width: int) -> Any:
        return np.random.default_rng(0).choice(
            [-1e9, -1, 0, 1, 2, 3, 50, 1e9, np.nan], (16, min(width, 10**6))
        )

    if library == "xgboost":
        model.save_raw("ubj")
        model.inplace_predict(rows(model.num_features()), validate_features=False)
    elif library == "lightgbm":
        model.model_to_string()
        model.predict(rows(model.num_feature()))
    else:
        cells = rows(len(model.feature_names_)).astype(object)
        cells[:, model.get_cat_feature_indices() + model.get_text_feature_indices()] = "a"
        model.predict(cells)


if __name__ == "__main__":
    # Neither is needed here, and they take most of the time to start.
    unused = ["sklearn", "matplotlib", "dask", "pyarrow", *(["pandas"] * (sys.argv[1] != "catboost"))]
    sys.modules.update(dict.fromkeys(unused))  # type: ignore[arg-type]
    _use(sys.argv[1], load(sys.argv[1], sys.stdin.buffer.read()))
