"""Scoring with no privacy: MLflow's server, on loopback, over scikit-learn's LDA of one table."""

import argparse
import os
import sys
from pathlib import Path

import pandas as pd
from sklearn.compose import ColumnTransformer
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import OneHotEncoder


def fit(table: pd.DataFrame) -> Pipeline:
    """It takes what fedlda takes: columns by name, blanks, and categories."""
    columns = table.drop(columns=["id", "label"])
    numbers = list(columns.select_dtypes("number"))
    texts = [name for name in columns if name not in numbers]
    categories = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    encode = ColumnTransformer([("numbers", SimpleImputer(), numbers), ("text", categories, texts)])
    steps = [("encode", encode), ("lda", LinearDiscriminantAnalysis())]
    return Pipeline(steps).fit(columns, table["label"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pooled", type=Path, help="Parquet, with `id`, `label` and all the columns")
    parser.add_argument("--out", required=True, help="a new folder for the model")
    parser.add_argument("--port", required=True)
    args = parser.parse_args()
    os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"  # read when MLflow is imported
    from mlflow.sklearn import save_model

    save_model(
        fit(pd.read_parquet(args.pooled)),
        args.out,
        pyfunc_predict_fn="predict_proba",
        serialization_format="cloudpickle",
        pip_requirements=[],
    )
    programs = Path(sys.executable).parent  # MLflow looks for uvicorn on the PATH
    os.environ["PATH"] = os.pathsep.join([str(programs), os.environ["PATH"]])
    options = [f"--model-uri={args.out}", "--env-manager=local", f"--port={args.port}"]
    os.execv(programs / "mlflow", ["mlflow", "models", "serve", "--host=127.0.0.1", *options])


if __name__ == "__main__":
    main()
