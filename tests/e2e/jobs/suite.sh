#!/bin/sh
# suite.sh COUNT: many short processes, an idle pool, and a NumPy step that is heavy on page faults.
i=0
while [ "$i" -lt "$1" ]; do
    /bin/true
    i=$((i + 1))
done
/usr/bin/python3 -c 'import numpy, time; time.sleep(0.5)'
NUMPY_MADVISE_HUGEPAGE=0 /usr/bin/python3 "${0%/*}/temporaries.py" fresh 40 30
