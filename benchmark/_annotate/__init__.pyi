from .exchange import export_questions as export_questions
from .exchange import import_answers as import_answers
from .guide import read_guides as read_guides
from .label_table import export_labels as export_labels
from .quality.report import current_quality as current_quality
from .rounds import RoundSettings as RoundSettings
from .server import serve as serve
from .session import Session as Session
