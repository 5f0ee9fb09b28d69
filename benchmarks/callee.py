"""The child process of `processes.call`: it calls a function, and prints the result as JSON.

It also runs in the peers' environments, so it may use only the standard library.
"""

import json
import pkgutil
import sys

if __name__ == "__main__":
    result = pkgutil.resolve_name(sys.argv[1])(**json.loads(sys.argv[2]))
    print("\n" + json.dumps({"result": result}))
