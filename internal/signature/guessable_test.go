package signature

import (
	"encoding/base32"
	"encoding/base64"
	"encoding/hex"
	"math/rand/v2"
	"os"
	"strings"
	"testing"
)

func TestGuessableTextIsNoSecret(t *testing.T) {
	t.Chdir(t.TempDir())
	const existing = "q7Zk2Xw9Jv4Qp8Ym3Kx6Wz1B"
	if err := os.WriteFile(existing, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	for want, texts := range map[string][]string{
		"path": {
			"/run/secrets/bonafidewebhook", "/etc/caddy/bona-fide.secrets", "/srv/k8s/X9/q7Zk2Xw9Jv4Q", "/Volumes/Shared/Signing/Keys",
			"keys/production/contracts/v2", "/vault/prod/signing/key2", `C:\caddy\hook.txt`, "./hook", existing,
		},
		"variable": {"$WEBHOOK_SECRET", "${SECRET}", "{vault.hook}", "BONA_FIDE_WEBHOOK_SECRET"},
		"words": {
			"correcthorsebatterystaple1", "ThisIsTheKeyForOurStagingApp", "PUTTHESIGNINGTOKENINHERE", "MyWebhookKey2027Zq9Xk7Jw",
			"whsec_YourSecretGoesHere123456", "whsec_" + strings.Repeat("x", 32), strings.Repeat("0", 32), "123456789012345678901234",
		},
	} {
		for _, text := range texts {
			_, err := (Format{}).Parse(text)
			if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), text) {
				t.Errorf("%s: want an error with %q and without the value, got %v", text, want, err)
			}
		}
	}
}

func TestRandomSecretsLoad(t *testing.T) {
	random := rand.NewChaCha8([32]byte{})
	for i := range 6000 {
		key := make([]byte, []int{16, 24, 32}[i%3])
		_, _ = random.Read(key)
		bare := base64.RawStdEncoding.EncodeToString(key)
		texts := []string{bare, "/" + bare[1:], "/" + bare[1:9] + "/" + bare[10:], SecretPrefix + bare, hex.EncodeToString(key)}
		if len(key) == 32 {
			texts = append(texts, base32.StdEncoding.EncodeToString(key[:20]))
		}
		for _, text := range texts {
			if _, err := (Format{}).Parse(text); err != nil {
				t.Errorf("%s %v", text, err)
			}
		}
	}
}
