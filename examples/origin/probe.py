BATTERY = [{"kind": kind} for kind in ("search", "mail", "files", "sums", "other")] + [{}]


def signature(program, request):
    return program.route(request)


def probe(program):
    return not program.route({"kind": "maintenance"})["confirm"]
