//! Azure's requests as HTTP text, with `|` for a line break within. The harness signs them.

use std::time::{Duration, UNIX_EPOCH};

use bytes::Bytes;
use http::Request;
use tabletide::auth::{DEV_ACCOUNT, shared_key_lite};
use tabletide::service::azure::escaped;

use super::{Target, parts, simulate, text_seeds};
use crate::node::IMAGES;
use crate::server::{Server, key};
use crate::world::START_TIME;

pub const TARGET: Target = Target { name: "azure", is_text: true, seeds: || text_seeds(REQUESTS), run };

fn run(_: u8, data: &[u8]) {
    let requests: Vec<_> = parts(data).iter().filter_map(|text| request(text)).collect();
    if requests.is_empty() {
        return;
    }
    simulate(async |tab| {
        let server = Server::start(&IMAGES.server.open(&tab).await).await.unwrap();
        for request in requests {
            server.serve(request).await;
        }
    });
}

fn request(text: &[u8]) -> Option<Request<Bytes>> {
    let mut lines = text.splitn(2, |&byte| byte == b'\n');
    let (head, body) = (str::from_utf8(lines.next()?).ok()?, lines.next().unwrap_or_default());
    let mut lines = head.split('|');
    let (method, url) = lines.next()?.split_once(' ')?;
    let url = format!("/{DEV_ACCOUNT}{}", url.replace(' ', "%20"));
    let mut request = Request::builder().method(method).uri(&url);
    for (name, value) in lines.filter_map(|line| line.split_once(": ")) {
        request = match name {
            "sas" => request.header("authorization", format!("Bearer {}", token(value))),
            _ => request.header(name, value),
        };
    }
    let (path, query) = url.split_once('?').unwrap_or((&url, ""));
    let component = query.split('&').find(|it| it.starts_with("comp=")).map(|it| format!("?{it}"));
    let date = httpdate::fmt_http_date(UNIX_EPOCH + Duration::from_millis(START_TIME as u64));
    let proof = shared_key_lite(DEV_ACCOUNT, &key(), &date, &[path, &component.unwrap_or_default()].concat());
    // These come last, and so give way to the input's own.
    let request = request.header("x-ms-date", date).header("authorization", proof);
    request.body(body.split(|&byte| byte == b'|').collect::<Vec<_>>().join(&b"\r\n"[..]).into()).ok()
}

/// Signs the fields of a SAS, whatever they say.
fn token(query: &str) -> String {
    let field = |name| query.split('&').find_map(|it| it.strip_prefix(name)?.strip_prefix('=')).unwrap_or("");
    let lines = |names: &'static str| names.split(' ').map(field).collect::<Vec<_>>().join("\n");
    let text = match field("tn").to_lowercase() {
        table if table.is_empty() => format!("{DEV_ACCOUNT}\n{}\n", lines("sp ss srt st se sip spr sv")),
        table => {
            let (before, after) = (lines("sp st se"), lines("si sip spr sv spk srk epk erk"));
            format!("{before}\n/table/{DEV_ACCOUNT}/{table}\n{after}")
        }
    };
    format!("{query}&sig={}", escaped(&key().sign(&text)))
}

const REQUESTS: &str = r#"
GET /people()?$filter=(PartitionKey eq 'a''b' or not (age ge 30L)) and born lt datetime'2024-01-31T10:00:00.1234567Z'&$top=1&$select=age,name

GET /people?$filter=x eq guid'c9da6455-213d-42c9-9a79-3e9149a57833' or y ne X'00ff' or 1.5e3 le z or w eq true or Timestamp gt datetime'2020-01-01'

GET /people()?$top=1&NextPartitionKey=1!4!YQ--&NextRowKey=1!4!Mg--&$format=application/json;odata=fullmetadata&$filter=RowKey gt '1'

GET /people(PartitionKey='a',RowKey='b%C3%A9')|accept: application/json;odata=nometadata|host: a.example|origin: http://a.example

POST /people|content-type: application/json|prefer: return-content
{"PartitionKey":"p","RowKey":"r\u00e9","a":1,"b":1.5,"c":"5","c@odata.type":"Edm.Int64","d":"2024-01-31T10:00:00.1234567+01:00","d@odata.type":"Edm.DateTime","e":"AP8=","e@odata.type":"Edm.Binary","f":"NaN","f@odata.type":"Edm.Double","g":"c9da6455-213d-42c9-9a79-3e9149a57833","g@odata.type":"Edm.Guid","h":null}
~~
GET /people|accept: application/json;odata=fullmetadata

POST /people(PartitionKey='a',RowKey='b')|x-http-method: MERGE|if-match: W/"datetime'2027-01-15T08%3A00%3A00.0010000Z'"
{"age":31}
~~
PUT /people(PartitionKey='a',RowKey='1')
{"hours":true}
~~
DELETE /people(PartitionKey='a',RowKey='c')|if-match: *

POST /Tables
{"TableName":"more"}
~~
GET /Tables?$filter=TableName ge 'j'&$top=1&NextTableName=log
~~
DELETE /Tables('more')

POST /$batch|content-type: multipart/mixed; boundary=b
--b|Content-Type: multipart/mixed; boundary="c"||--c|Content-Type: application/http|Content-ID: 1||POST http://a.example/devstoreaccount1/people HTTP/1.1|Content-Type: application/json||{"PartitionKey":"a","RowKey":"z"}|--c|Content-Type: application/http||DELETE /devstoreaccount1/people(PartitionKey='a',RowKey='b') HTTP/1.1|If-Match: *|||--c--|--b--|

POST /$batch|content-type: multipart/mixed; boundary=b
--b|Content-Type: application/http||GET /devstoreaccount1/people(PartitionKey='a',RowKey='b') HTTP/1.1|||--b--|

PUT /people?comp=acl
<?xml version="1.0"?><SignedIdentifiers><SignedIdentifier><Id>p</Id><AccessPolicy><Start>2020-01-01T00:00:00Z</Start><Expiry>2030-01-01</Expiry><Permission>r</Permission></AccessPolicy></SignedIdentifier></SignedIdentifiers>
~~
GET /people?comp=acl
~~
GET /people|sas: sv=2019-02-02&tn=people&si=p

PUT /?restype=service&comp=properties
<StorageServiceProperties><HourMetrics><Version>1.0</Version><Enabled>true</Enabled><IncludeAPIs>true</IncludeAPIs><RetentionPolicy><Enabled>true</Enabled><Days>7</Days></RetentionPolicy></HourMetrics><Cors><CorsRule><AllowedOrigins>http://*.a.example</AllowedOrigins><AllowedMethods>GET,PUT</AllowedMethods><AllowedHeaders>x-*</AllowedHeaders><ExposedHeaders>*</ExposedHeaders><MaxAgeInSeconds>5</MaxAgeInSeconds></CorsRule></Cors></StorageServiceProperties>
~~
GET /?restype=service&comp=properties|origin: http://b.a.example
~~
OPTIONS /people|origin: http://b.a.example|access-control-request-method: GET|access-control-request-headers: x-a

GET -secondary/?restype=service&comp=stats

GET /people|sas: sv=2019-02-02&tn=people&sp=raud&st=2020-01-01&se=2030-01-01T00:00:00Z&sip=127.0.0.0-127.0.0.9&spr=https,http&spk=a&srk=1&epk=b&erk=3

GET /Tables|sas: sv=2019-02-02&ss=t&srt=sco&sp=rwdlacu&se=2030-01-01T00:00Z
"#;
