from ._compare import FLOOR as FLOOR
from ._compare import compare as compare
from ._compare import snapshot_json as snapshot_json
from ._formats import pipe_table as pipe_table
from ._page import ASSETS as ASSETS
from ._report import REPORT_FILES as REPORT_FILES
from ._report import report as report
from ._results import results_frame as results_frame
