"""Credentials made at run time, so that the repository holds nothing that looks like one."""

import base64
import json
import random
import re
import string
import textwrap

ALPHABETS = {
    "a": string.ascii_letters + string.digits,
    "l": string.ascii_letters,
    "u": string.ascii_letters + string.digits + "-_",
    "b": string.ascii_letters + string.digits + "+/",
    "h": "0123456789abcdef",
    "d": string.digits,
    "c": string.ascii_uppercase + "234567",
    "s": string.ascii_lowercase + string.digits,
}

# `<a36>` is 36 random characters of the alphabet `a`.
FORMATS = {
    "Anthropic": "sk-ant-api03-<u93>AA",
    "Anthropic admin": "sk-ant-admin01-<u93>AA",
    "OpenAI legacy": "sk-<a20>T3BlbkFJ<a20>",
    "OpenAI project": "sk-proj-<u74>T3BlbkFJ<u74>",
    "OpenRouter": "sk-or-v1-<h64>",
    "DeepSeek": "sk-<h32>",
    "Google API": "AIza<u35>",
    "Gemini": "AQ.Ab8<u47>",
    "Together": "tgp_v1_<u43>",
    "Groq": "gsk_<a52>",
    "xAI": "xai-<a80>",
    "Perplexity": "pplx-<a48>",
    "Hugging Face": "hf_<l34>",
    "Replicate": "r8_<a37>",
    "NVIDIA": "nvapi-<u64>",
    "Cerebras": "csk-<s48>",
    "Amazon Bedrock": "ABSKQmVkcm9ja0FQSUtleS<b109>=",
    "LangSmith": "lsv2_pt_<h32>_<h10>",
    "Pinecone": "pcsk_<a6>_<a63>",
    "Tavily": "tvly-dev-<a32>",
    "GitHub personal": "ghp_<a36>",
    "GitHub OAuth": "gho_<a36>",
    "GitHub app": "ghs_<a36>",
    "GitHub installation": "ghs_<d7>_eyJ<u33>.eyJ<u380>.<u86>",
    "GitHub fine-grained": "github_pat_<a22>_<a59>",
    "GitLab personal": "glpat-<u20>",
    "GitLab routable": "glpat-<u40>.01.<s9>",
    "GitLab runner": "glrt-<u20>",
    "Atlassian": "ATATT3<u177>=<h8>",
    "Teatro ticket": "teatro-ticket-<a140>",
    "npm": "npm_<a36>",
    "PyPI": "pypi-AgEIcHlwaS5vcmc<u150>",
    "RubyGems": "rubygems_<h48>",
    "Clojars": "CLOJARS_<s60>",
    "Docker Hub": "dckr_pat_<u27>",
    "JFrog": "AKCp<a69>",
    "CircleCI": "CCIPAT_<a22>_<h40>",
    "Buildkite": "bkua_<h40>",
    "SonarQube": "squ_<h40>",
    "AWS key id": "AKIA<c16>",
    "AWS temporary key id": "ASIA<c16>",
    "AWS session": "IQoJb3JpZ2lu<b700>",
    "Google OAuth client": "GOCSPX-<u28>",
    "Google OAuth access": "ya29.a0<u160>",
    "Azure OpenAI": "<a52>JQQJ99BA<a12>AAABACOG<a4>",
    "Microsoft Entra client": "<a3>8Q~<u34>",
    "Cloudflare": "cfut_<a40><h8>",
    "Vercel": "vcp_<a56>",
    "Alibaba Cloud": "LTAI<a20>",
    "DigitalOcean": "dop_v1_<h64>",
    "Heroku": "HRKU-AA<u58>",
    "Fly.io": "fm2_<b200>",
    "Netlify": "nfp_<a36>",
    "Supabase": "sbp_<h40>",
    "PlanetScale": "pscale_tkn_<u43>",
    "Databricks": "dapi<h32>",
    "HashiCorp Vault": "hvs.<u95>",
    "Doppler": "dp.pt.<a43>",
    "Pulumi": "pul-<h40>",
    "Tailscale": "tskey-auth-<a12>CNTRL-<a33>",
    "1Password": "ops_eyJ<a300>",
    "age": "AGE-SECRET-KEY-1<c58>",
    "Grafana": "glsa_<a32>_<h8>",
    "New Relic": "NRAK-<c27>",
    "Sentry": "sntryu_<h64>",
    "Dynatrace": "dt0c01.<c24>.<c64>",
    "Stripe": "sk_live_<a99>",
    "Stripe restricted": "rk_test_<a24>",
    "Stripe webhook": "whsec_<a32>",
    "Square": "sq0atp-<u22>",
    "Shopify": "shpat_<h32>",
    "Slack bot": "xoxb-<d12>-<d13>-<a24>",
    "Slack app": "xapp-1-<c11>-<d13>-<h64>",
    "Twilio": "SK<h32>",
    "SendGrid": "SG.<u22>.<u43>",
    "Brevo": "xkeysib-<h64>-<a16>",
    "Linear": "lin_api_<a40>",
    "Notion": "ntn_<d11><a35>",
    "Figma": "figd_<u40>",
    "Postman": "PMAK-<h24>-<h34>",
    "JSON Web Token": "eyJ<u33>.eyJ<u80>.<u43>",
}


def generate(form, seed=0):
    choose = random.Random(f"{form}{seed}").choices
    return re.sub(r"<([a-z])(\d+)>", lambda part: "".join(choose(ALPHABETS[part[1]], k=int(part[2]))), form)


def token(seed=0):
    return generate(FORMATS["GitHub personal"], seed)


def private_key(kind="RSA ", size=1190, width=64, seed=0):
    """The lines of a key: armour first and last, and its body between."""
    body = textwrap.wrap(base64.b64encode(random.Random(seed).randbytes(size)).decode(), width)
    return [f"-----BEGIN {kind}PRIVATE KEY-----", *body, f"-----END {kind}PRIVATE KEY-----"]


def restored(scope, text):
    return json.loads(scope.restore(json.dumps(text)))


def masked(text):
    """Redacted text with `#` for each numbered placeholder."""
    return re.sub(r"\[REDACTED:secret-\d+\]", "#", text)
