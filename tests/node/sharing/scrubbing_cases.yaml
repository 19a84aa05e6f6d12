# Model-written and model-labelled; every value is made up.
# In `scrubbed`, «…» marks what must go, and nothing else may change. A ¦ keeps secret scanners off this file.
scrubbed:
  SECRET:
    - Use «AKIA¦IOSFODNN7EXAMPLE» here
    - «ghp¦_abcdefghijklmnopqrstuvwxyzabcdefghij»
    - key «sk-¦ant-api03-abcdefghij0123456789abcdef».
    - «xoxb¦-1234567890-1234567890-abcdefabcdef»
    - «eyJhbGciOiJIUzI1NiJ9¦.eyJzdWIiOiIxIn0.c2lnbmF0dXJl»
    - «wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY»
    - «kp_¦0123456789abcdef0123456789abcdef»
    - "Authorization: Bearer «a1b2c3d4e5»"
    - DB_PASSWORD=«letmein» make run
    - "password: «letmein»"
    - '{"password": "«correct horse»"}'
    - password = “«correct horse»”
    - The password is «hunter2».
    - "**Password:** «Tr0ub4dor&3» for staging"
    - "api_key: «123e4567-e89b-12d3-a456-426614174000»"
    - 비밀번호는 «qwer1234!»입니다
    - PIN «4821»
    - curl -u admin:«letmein» host
    - mysql -u root -p«hunter2»
  PRIVATE_KEY:
    - "a «-----BEGIN RSA PRIVATE¦ KEY-----\nMIIB\nabc\n-----END RSA PRIVATE KEY-----» b"
    - "«-----BEGIN OPENSSH PRIVATE¦ KEY-----\ncut short»"
  URL_WITH_SECRET:
    - Open «postgres://app:letmein@db.internal:5432/shop».
    - Open «postgres://app:p(a)ss@db.internal/shop».
    - "[file](«https://files.example/a.pdf?X-Amz-Signature=abc&x=1»)"
    - «https://a.example/b?sv=1&sig=abc%3D»
    - «https://hooks.slack.com/services¦/T0/B0/abc»
  EMAIL:
    - Write to «jo.o'neil+x@mail.example.co.uk».
    - «kim@example.kr»로 보내세요
    - 담당자«kim@example.kr»
    - «josé@example.es»
    - «kim＠example.kr»
    - «kim [at] example.com»
  PHONE:
    - Ring «+44 20 7946 0958».
    - «+82-10-1234-5678»
    - «+1 (415) 555-0132»
    - «+14155550132»
    - «(415) 555-0132» or «415.555.0133»
    - «010-1234-5678»로 연락
    - «010–1234–5678»
    - «01012345678»
    - «02-312-3456»
    - «020 7946 0958»
    - «06 12 34 56 78»
    - «030 12345678»
    - 고객센터 «1588-1234»
    - "phone: «4155550132»"
  CARD:
    - «4111 1111 1111 1111» 12/29
    - 2024 «4111-1111-1111-1111»
    - «4111111111111111»,«5555555555554444»
    - «3782 822463 10005»
    - «４１１１１１１１１１１１１１１１»
  IBAN:
    - Pay «DE89 3704 0044 0532 0130 00» now
    - «BE68 5390 0754 7034» then
    - «GB82WEST12345698765432»
  NATIONAL_ID:
    - «536-90-4399»
    - SSN «536904399»
    - «900101-1234567»입니다
    - «9710139019902»
    - «390.533.447-05»
    - «12345678Z»
    - "passport number: «M12345678»"
  ACCOUNT:
    - 계좌번호 «110-123-456789»
  IP_ADDRESS:
    - «10.2.3.4»:8080 and «203.0.113.7».
    - «2001:db8::8a2e:370:7334»
  USER_NAME:
    - /home/«jdoe»/bin and /Users/«민수»/x
    - C:\Users\«Jane Doe»\Desktop
    - file:///home/«jdoe»/a
unchanged:
  - Refund up to $1,250.00, 1 000 000 KRW, 50000원 or 1.234.567,89 EUR; +15% or +1000000.
  - On 2026-03-01, 01.03.2026, 03/01/2026 or 20260301 at 09:30:00+09:00; open 0900-1800.
  - Upgrade v1.2.3 to 2.10.0.1234, version 10.0.0.1 or 1.2.3.4; see step 3.1.2.
  - Reply within 15 min; SLA 99.95%, 24/7, 3-5 days, 100-200 ms, 0.123456789012345.
  - Mail {email} or {{customer.email}}; password={password}, token=${TOKEN}, api_key=<your key>.
  - "Authorization: Bearer $TOKEN"
  - The password is required. Reset the password first. The token is short-lived.
  - token = get_token(user); max_tokens=4096
  - https://api.example.com:8443/v2/orders/{id}?key={key}&page=2
  - postgres://{user}:{password}@localhost/db on 127.0.0.1
  - /home/{user}/x, /home/$USER and https://example.com/home/about
  - mcp__github__create_pull_request_review, getCustomerOrderHistoryByAccountId, std::vector, a[1::2]
  - Order W1234567, SKU 6086499569, ZIP 02134-1234, npm i react@18.2.0
  - 고객에게 3일 이내에 환불하세요. 비밀번호는 묻지 마세요.
