import typer

from app.toolkit.commands.batch import Json
from app.toolkit.commands.options import with_options
from app.toolkit.commands.running import Model, model_from, run_analysis
from app.toolkit.contract.analysis import Context

from .tool import ANALYSIS, KIND, Volume

app = typer.Typer(help="A line.")


@app.command()
@with_options
def dose(inputs: Volume, model: Model = None, as_json: Json = False):
    run_analysis(ANALYSIS, inputs, Context(model_from(KIND, model)), None, as_json)
