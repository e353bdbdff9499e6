"""Finds credentials by their format."""

from typing import NamedTuple

from teatro_lib.secrets.finding import Finding
from teatro_lib.secrets.regex import fixed, past_long_word

ALNUM = "[A-Za-z0-9]"
HEX = "[0-9a-fA-F]"
URLSAFE = "[A-Za-z0-9_-]"
BASE64 = "[A-Za-z0-9+/]"


class Shape(NamedTuple):
    """`lead` is searched for, and `rest` must follow it. If there is a group, only the groups are secret.

    A lead that also occurs inside words, hashes or base64 data must stand `apart` from what comes before it.
    One that lies inside its token has `depth` of the token's characters before it.
    """

    name: str
    lead: str
    rest: str
    apart: bool = False
    depth: int = 0

    def find(self, data: bytes, start: int) -> tuple[list[Finding], int]:
        begin = start - self.depth
        if begin < 0 or (self.apart and not _begins_word(data, begin)):
            return [], start
        match = fixed("[A-Za-z0-9_~.-]" * self.depth + self.lead + self.rest).match(data, begin)
        if match is None:
            return [], past_long_word(data, start)
        groups = range(1, match.re.groups + 1) or (0,)
        found = [Finding(match.start(group), match.end(group), match[group]) for group in groups if match[group]]
        return [finding for finding in found if not fixed(_IDENTIFIER).fullmatch(finding.secret)], match.end()


_IDENTIFIER = "[a-z]{1,15}(?:[-_.]+[a-z]{1,15})+|[A-Z]{1,15}(?:_[A-Z]{1,15})+"
_ESCAPE = r"(?:\\[nrt]|%[0-9A-Fa-f]{2}|\\u00[0-9A-Fa-f]{2}|\x1b\[[0-9;]*[mK])$"


def _begins_word(data: bytes, start: int) -> bool:
    before = data[max(0, start - 16) : start]
    return not before[-1:].isalnum() or fixed(_ESCAPE).search(before) is not None


SHAPES = (
    # Model providers
    Shape("Anthropic", "sk-ant-", URLSAFE + "{20,}"),
    Shape("OpenAI project", "sk-(?:proj|svcacct|admin)-", URLSAFE + "{20,}"),
    Shape("OpenAI, OpenRouter, DeepSeek and others", r"\bsk-", URLSAFE + "{20,}"),
    Shape("The same, after an escape", r"sk-[A-Za-z0-9]{4}", ALNUM + "{28,}", apart=True),
    Shape("OpenRouter", "sk-or-v1-", HEX + "{64}"),
    Shape("Google API", "AIza", URLSAFE + "{35,}", apart=True),
    Shape("Gemini", r"AQ\.", URLSAFE + "{40,}", apart=True),
    Shape("Together", "tgp_v1_", URLSAFE + "{40,}"),
    Shape("Groq", "gsk_", ALNUM + "{48,}"),
    Shape("xAI", "xai-", ALNUM + "{60,}"),
    Shape("Perplexity", "pplx-", ALNUM + "{48,}"),
    Shape("Hugging Face", "(?:hf|api_org)_", ALNUM + "{34,}", apart=True),
    Shape("Replicate", "r8_", ALNUM + "{37,}", apart=True),
    Shape("NVIDIA", "nvapi-", URLSAFE + "{60,}"),
    Shape("Cerebras", "csk-", ALNUM + "{48,}", apart=True),
    Shape("Amazon Bedrock", "(?:ABSKQmVkcm9ja0FQSUtleS|bedrock-api-key-YmVk)", BASE64 + "{40,}={0,2}"),
    Shape("LangSmith", "lsv2_(?:pt|sk)_", HEX + "{32}_" + HEX + "{10}"),
    Shape("Pinecone", "pcsk_", r"\w{50,}"),
    Shape("Tavily", "tvly-", URLSAFE + "{32,}"),
    # Code and packages
    Shape("GitHub", "gh[pousr]_", ALNUM + "{30,}"),
    Shape("GitHub installation", "ghs_", URLSAFE + r"{10,}\." + URLSAFE + r"{10,}\." + URLSAFE + "{10,}"),
    Shape("GitHub fine-grained", "github_pat_", r"\w{50,}"),
    Shape("GitLab", "gl(?:pat|dt|rt|ptt|ft|oas|cbt|imt|soat|agent)-", URLSAFE + r"{20,}(?:\.[0-9a-z]{2,9}\b){0,2}"),
    Shape("Atlassian", "AT[AC]TT3", "[A-Za-z0-9_=-]{100,}"),
    Shape("Teatro ticket", "teatro-ticket-", URLSAFE + "{100,}"),
    Shape("npm", "npm_", ALNUM + "{36,}"),
    Shape("PyPI", "pypi-Ag", URLSAFE + "{50,}"),
    Shape("RubyGems", "rubygems_", HEX + "{48}"),
    Shape("Clojars", "CLOJARS_", ALNUM + "{60}"),
    Shape("Docker Hub", "dckr_[po]at_", URLSAFE + "{27,}"),
    Shape("JFrog", "AKCp", ALNUM + "{69}", apart=True),
    Shape("CircleCI", "CCI(?:PAT|PRJ)_", r"\w{50,}"),
    Shape("Buildkite", "bkua_", HEX + "{40}"),
    Shape("SonarQube", "sq[upa]_", HEX + "{40}"),
    # Clouds and infrastructure
    Shape("AWS", "A(?:KI|SI|BI|CC)A", r"[A-Z0-9]{16}\b", apart=True),
    Shape("AWS key pair", "A[KS]IA", r"[A-Z0-9]{16}[,:\t ]+(" + BASE64 + r"{40})(?:[^A-Za-z0-9+/]|$)", apart=True),
    Shape("AWS session", "(?:IQoJb3JpZ2lu|FwoGZXIvYXdz)", BASE64 + "{100,}={0,2}"),
    Shape("Google OAuth client", "GOCSPX-", URLSAFE + "{28,}"),
    Shape("Google OAuth access", r"ya29\.", r"[A-Za-z0-9_.-]{40,}" + URLSAFE),
    Shape("Azure storage and messaging", "(?:Account|SharedAccess)Key=", "(" + BASE64 + "{40,}={0,2})"),
    Shape("Azure OpenAI, DevOps and others", "JQQJ99", ALNUM + "{26,}={0,2}", apart=True, depth=52),
    Shape("Microsoft Entra client", "[78]Q~", "[A-Za-z0-9_~.-]{31,34}", apart=True, depth=3),
    Shape("Cloudflare", "cf(?:k|ut|at|ast)_", ALNUM + "{48,}"),
    Shape("Vercel", "vc[piark]_", ALNUM + "{24,}", apart=True),
    Shape("Alibaba Cloud", "LTAI", ALNUM + r"{20}\b", apart=True),
    Shape("DigitalOcean", "do[opr]_v1_", HEX + "{64}"),
    Shape("Heroku", "HRKU-", URLSAFE + "{36,}"),
    Shape("Fly.io", "fm[12][ar]?_", BASE64 + "{100,}={0,3}", apart=True),
    Shape("Netlify", "nfp_", ALNUM + "{36,}"),
    Shape("Supabase", "(?:sbp|sb_secret)_", URLSAFE + "{30,}", apart=True),
    Shape("PlanetScale", "pscale_(?:tkn|pw|oauth)_", "[A-Za-z0-9_=-]{32,}"),
    Shape("Databricks", "dapi[0-9a-f]", HEX + r"{31}(?:-\d)?", apart=True),
    Shape("HashiCorp Vault", r"hv[sbr]\.", URLSAFE + "{24,}", apart=True),
    Shape("Doppler", r"dp\.(?:pt|st|sa|ct)\.", r"(?:[a-z0-9_-]{2,35}\.)?" + ALNUM + "{40,}"),
    Shape("Pulumi", "pul-", HEX + "{40}"),
    Shape("Tailscale", "tskey-", "[a-z]+-" + ALNUM + "+-" + ALNUM + "{20,}"),
    Shape("1Password", "ops_eyJ", "[A-Za-z0-9+/_-]{100,}={0,3}"),
    Shape("age", "AGE-SECRET-KEY-1", "[A-Z0-9]{58}"),
    Shape("Grafana", "gl(?:sa_|c_)", "[A-Za-z0-9+/_]{32,}={0,2}", apart=True),
    Shape("New Relic", "NRAK-", ALNUM + "{27}"),
    Shape("Sentry", "sntry[su]_", "[A-Za-z0-9+/=_]{60,}"),
    Shape("Dynatrace", r"dt0[cs]\d\d\.", ALNUM + r"{24}\." + ALNUM + "{64}"),
    # Payments, messages and work
    Shape("Stripe", "[sr]k_(?:live|test|prod)_", ALNUM + "{20,}", apart=True),
    Shape("Stripe webhook", "whsec_", BASE64 + "{32,}={0,2}"),
    Shape("Square", "sq0(?:atp|csp)-", URLSAFE + "{22,}"),
    Shape("Shopify", "shp(?:at|ca|pa|ss)_", HEX + "{32}"),
    Shape("Slack", r"(?:xoxe\.)?(?:xox[abeoprs]|xapp)-", r"\d[A-Za-z0-9-]{15,}"),
    Shape("Slack webhook", r"hooks\.slack\.com/", "(?:services|workflows|triggers)/([A-Za-z0-9/]{40,})"),
    Shape("Discord webhook", "/api/webhooks/", r"\d{17,20}/(" + URLSAFE + "{60,})"),
    Shape("Telegram", r"\d:AA", "(" + URLSAFE + "{32,})"),
    Shape("Twilio", "SK[0-9a-f]{2}", r"[0-9a-f]{30}\b", apart=True),
    Shape("SendGrid", r"SG\.", URLSAFE + r"{22}\." + URLSAFE + "{43}"),
    Shape("Brevo", "xkeysib-", HEX + "{64}-" + ALNUM + "{16}"),
    Shape("Linear", "lin_api_", ALNUM + "{40}"),
    Shape("Notion", r"ntn_\d", ALNUM + "{45,}"),
    Shape("Figma", "figd_", URLSAFE + "{40,}"),
    Shape("Postman", "PMAK-", HEX + "{24}-" + HEX + "{34}"),
    # Standards
    Shape("JSON Web Token", "eyJ", URLSAFE + r"{10,}\.ey" + URLSAFE + r"{8,}\." + URLSAFE + "{10,}", apart=True),
    Shape("Bearer token", "Bearer ", "([A-Za-z0-9_.~+/-]{19,}[A-Za-z0-9_~+/-]={0,2})"),
    Shape("Basic authentication", r"[Aa]uthorization[\"']?[:=] ?[\"']?Basic ", "(" + BASE64 + "{12,}={0,2})"),
    Shape(
        "Private key in base64",
        "LS0tLS1CRUdJTiB",
        "(?:QUklWQVRF|SU0EgUFJJ|FQyBQUklW|PUEVOU1NI|FTkNSWVBU)" + BASE64 + "{40,}={0,2}",
    ),
)
