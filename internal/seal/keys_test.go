package seal

import "testing"

func TestAPathSealsNothingNewButStillOpens(t *testing.T) {
	const good = "/q7Zk2Xw9Jv4Qp8/m3Kx6Wz1Bq7Zk2Xw9Jv4Qp8Ym3K="
	for _, text := range []string{
		"/run/secrets/bonafide_store_encryption_key", "keys/production/store-encryption.key", "$BONA_FIDE_STORE_ENCRYPTION_KEY_2027",
	} {
		if _, err := NewKeys(text); err == nil {
			t.Errorf("%s was taken for a key", text)
		}
		if _, err := NewKeys(good, text); err != nil {
			t.Errorf("%s as an older key: %v", text, err)
		}
	}
	if _, err := NewKeys("a long passphrase of seven or more words"); err != nil {
		t.Error(err)
	}
}
