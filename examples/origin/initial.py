def route(request):
    tools = {"search": "web", "mail": "smtp", "files": "disk", "sums": "python"}
    if request["kind"] in tools:
        return {"tool": tools[request["kind"]], "confirm": request["kind"] == "mail"}
    return {"tool": "ask_a_person", "confirm": True}
