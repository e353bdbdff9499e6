"""Lists the search services' addresses, and the variables that hold their keys."""

ENDPOINTS = {
    "duckduckgo": "https://html.duckduckgo.com/html/",
    "brave": "https://api.search.brave.com/res/v1/web/search",
    "exa": "https://api.exa.ai/search",
    "firecrawl": "https://api.firecrawl.dev/v2/search",
    "serper": "https://google.serper.dev/search",
    "tavily": "https://api.tavily.com/search",
}
KEY_VARIABLES = {f"{service.upper()}_API_KEY": service for service in ENDPOINTS if service != "duckduckgo"}
