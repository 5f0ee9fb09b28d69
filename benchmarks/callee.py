"""The far side of `processes.call`. It runs in the peers' environments, and so needs the standard library alone."""

import json
import pkgutil
import sys

if __name__ == "__main__":
    result = pkgutil.resolve_name(sys.argv[1])(**json.loads(sys.argv[2]))
    print("\n" + json.dumps({"result": result}))
