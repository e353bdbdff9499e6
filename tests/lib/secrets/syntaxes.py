"""Where projects keep secrets, with `§` for the value, and the generators that make such values."""

import base64
import random
import string
import uuid

ALPHANUMERIC = string.ascii_letters + string.digits


def _of(alphabet, length):
    return lambda source: "".join(source.choices(alphabet, k=length))


def _pronounceable(source):
    """Syllables with one capital and one digit."""
    sounds = ("b c ch d f g h j k l m n p ph qu r s sh t th v w x y z", "a ae ah ai e ee ei i ie o oh oo u")
    letters = list("".join(source.choice(sounds[turn % 2].split()) for turn in range(8))[:7])
    capital = source.randrange(7)
    letters[capital] = letters[capital].upper()
    letters.insert(source.randrange(2, 8), source.choice(string.digits))
    return "".join(letters)


GENERATORS = {
    "Django": _of(string.ascii_lowercase + string.digits + "!@#$%^&*(-_=+)", 50),
    "Terraform": _of(ALPHANUMERIC + "!@#$%&*()-_=+[]{}<>:?", 16),
    "WordPress": _of(ALPHANUMERIC + "!@#$%^&*()-_ []{}<>~`+=,.;:/?|", 64),
    "letters and digits": _of(ALPHANUMERIC, 16),
    "letters": _of(string.ascii_letters, 20),
    "lower case": _of(string.ascii_lowercase, 24),
    "base64": lambda source: base64.b64encode(source.randbytes(32)).decode(),
    "URL-safe": lambda source: base64.urlsafe_b64encode(source.randbytes(16)).decode().rstrip("="),
    "hex": lambda source: source.randbytes(16).hex(),
    "UUID": lambda source: str(uuid.UUID(bytes=source.randbytes(16), version=4)),
    "pronounceable": _pronounceable,
}


def generated(kind, count):
    source = random.Random(kind)
    return [GENERATORS[kind](source) for _ in range(count)]


SYNTAXES = (
    # Code
    "SECRET_KEY = '§'",
    'API_KEY: str = "§"',
    'db_password: Optional[str] = "§"',
    'api_token: SecretStr = SecretStr("§")',
    'password: str | None = Field(default="§")',
    'connect(host="db", password="§", port=5432)',
    'SECRET_KEY = os.environ.get("DJANGO_SECRET_KEY", "§")',
    'SECRET_KEY = env(\n    "DJANGO_SECRET_KEY",\n    default="§",\n)',
    'SECRET_KEY = (\n    "§"\n)',
    "app.config['SECRET_KEY'] = b'§'",
    "requests.get(url, auth=('admin', '§'))",
    "const secret = process.env.JWT_SECRET || '§';",
    "sign(user, process.env.JWT_SECRET ?? '§')",
    "const apiKey: string = `§`;",
    "headers: { 'X-API-Key': '§' },",
    'const DB_PASSWORD: &\'static str = "§";',
    'let token = env::var("API_TOKEN").unwrap_or_else(|_| "§".to_string());',
    'var dbPassword string = "§"',
    'jwtSecret := []byte("§")',
    'private static final String CLIENT_SECRET =\n        "§";',
    'dataSource.setPassword("§");',
    'props.put("db.password", "§");',
    '@Value("${jwt.secret:§}")',
    'val apiKey: String = "§"',
    'static const char password[] = "§";',
    '#define WIFI_PASSWORD "§"',
    "define( 'DB_PASSWORD', '§' );",
    "define('NONCE_SALT',       '§');",
    "'password' => env('DB_PASSWORD', '§'),",
    "$db_pass = '§';",
    "config.secret_key = ENV.fetch('DEVISE_KEY') { '§' }",
    'config :app, Endpoint, secret_key_base: "§"',
    "storePassword '§'",
    'api_key <- "§"',
    'STRIPE_KEY = "§"',
    'public string ApiKey { get; set; } = "§";',
    '{default_pass, <<"§">>}',
    # YAML and JSON
    "password: &shared §",
    "env(APP_SECRET): '§'",
    "- name: DB_PASSWORD\n  value: >-\n    §",
    "api_keys:\n  - §\n",
    'tokens = ["first", "§"]',
    "  password: §",
    "  password: § # rotated yearly",
    "  secret_key_base: §",
    "- name: DB_PASSWORD\n  value: §",
    '- name: "API_TOKEN"\n  value: "§"',
    "- {name: DB_PASSWORD, value: '§'}",
    "- key: SESSION_SECRET\n  value: §",
    "client_secret: |\n  §\nother: 1",
    "token: >-\n  §\n",
    "DBPassword:\n  Type: String\n  NoEcho: true\n  Default: §",
    "    - POSTGRES_PASSWORD=§",
    '    - "MYSQL_ROOT_PASSWORD=§"',
    "  DB_PASSWORD: ${DB_PASSWORD:-§}",
    '{"clientSecret":"§","a":1}',
    '{\n  "name": "DB_PASSWORD",\n  "value": "§"\n}',
    '{"ParameterKey": "DBPassword", "ParameterValue": "§"}',
    '"adminPassword": {\n  "value": "§"\n}',
    '{"auths": {"registry": {"auth": "§"}}}',
    # INI, TOML, properties, HCL
    "[client]\npassword = §\n",
    "spring.datasource.password=§",
    "spring.datasource.password=${DB_PASSWORD:§}",
    "mail.api.key = §",
    'secret_key = """§"""',
    'variable "db_password" {\n  type    = string\n  default = "§"\n}',
    '  master_password     = "§"',
    "requirepass §",
    "SetEnv DB_PASSWORD §",
    'psk="§"',
    'password "§";',
    "PresharedKey = §",
    # XML
    "<password>§</password>",
    '<input name="password" type="hidden" value="§">',
    '<db:Password type="text">\n  §\n</db:Password>',
    "<secret><![CDATA[§]]></secret>",
    '<Resource username="app" password="§"/>',
    '<add key="ApiKey" value="§" />',
    '<property name="hibernate.connection.password">§</property>',
    '<string name="maps_api_key" translatable="false">§</string>',
    "<name>fs.s3a.secret.key</name>\n<value>§</value>",
    "<key>API_KEY</key>\n<string>§</string>",
    '<meta-data android:name="com.example.API_KEY"\n  android:value="§"/>',
    # Shells, commands and SQL
    "ENV DB_PASSWORD §",
    "openssl pkcs12 -export -passout pass:§",
    "ARG NPM_TOKEN=§",
    "export db_password=§",
    '$env:API_TOKEN = "§"',
    "API_TOKEN ?= §",
    "docker run -e DB_PASSWORD=§ app",
    "deploy --password § --force",
    "deploy --api-key=§ --force",
    "helm install --set auth.rootPassword=§ db",
    "java -Djavax.net.ssl.keyStorePassword=§ -jar a.jar",
    "mysql -u root -p§ app",
    "docker login -u me -p § registry",
    "curl -u admin:§ https://example.com",
    'curl -H "X-Api-Key: §" https://example.com',
    'curl -H "Authorization: Token §" https://example.com',
    "CREATE USER app WITH PASSWORD '§';",
    "CREATE USER 'app'@'%' IDENTIFIED BY '§';",
    # Connection strings and credential files
    '"Server=db;User Id=sa;Password=§;Encrypt=true"',
    "Driver=x;UID=sa;PWD=§;",
    "host=db user=app password=§ sslmode=require",
    "jdbc:postgresql://db/app?user=app&password=§&ssl=true",
    '"app:§@tcp(db:3306)/app"',
    "machine example.com login me password §",
    "machine example.com\n  login me\n  password §",
    "db.example.com:5432:app:app:§",
    "//registry.example.com/:_password=§",
    "_auth=§",
)
