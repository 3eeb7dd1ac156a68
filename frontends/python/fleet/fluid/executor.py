from fleet.static import Executor, global_scope, scope_guard
from fleet.static._executor import FetchHandler
