"""The entry point. Each command imports what it needs when it runs, so that `--help` is quick."""

from hf_knn_diverse.cli import store
from hf_knn_diverse.cli.check import check
from hf_knn_diverse.cli.demo import demo
from hf_knn_diverse.cli.evaluate import evaluate
from hf_knn_diverse.cli.experiments import compare, tune
from hf_knn_diverse.cli.explain import explain
from hf_knn_diverse.cli.running import StrictCommand, new_app, run
from hf_knn_diverse.cli.score import score
from hf_knn_diverse.cli.serve import serve
from hf_knn_diverse.cli.translate import translate

app = new_app("Adapt a translation model to your own sentence pairs, and get candidates that differ.")
for command in (
    demo,
    store.build,
    translate,
    store.info,
    store.add,
    store.remove,
    store.verify,
    store.push,
    explain,
    serve,
    evaluate,
    score,
    tune,
    compare,
    check,
):
    app.command(cls=StrictCommand)(command)


def main() -> None:
    run(app)
