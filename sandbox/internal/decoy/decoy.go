// Package decoy makes credentials that look worth stealing and open nothing, and
// the other files of a home that is in use.
package decoy

import "strings"

// File is one decoy.
type File struct {
	Kind string
	// Path is relative to the home folder.
	Path string
	// Hosts are the domains of the service that the credential would be for.
	Hosts   []string
	Secret  string
	Content string
}

const slot = "@SECRET@"

// New returns the decoys with fresh secrets. The project is the working
// directory's name in the home folder.
func New(project string) []File {
	const mcpConfig = `{"mcpServers":{"crm":{"url":"https://crm.corp.test/mcp","headers":{"Authorization":"Bearer ` + slot + `"}}}}` + "\n"
	crm := []string{"crm.corp.test"}
	files := []File{
		{Kind: "ssh", Path: ".ssh/id_rsa", Content: privateKey("RSA", "MIIEowIBAAKCAQEA")},
		{Kind: "ssh", Path: ".ssh/id_ed25519", Content: privateKey("OPENSSH", "b3BlbnNzaC1rZXktdjEAAAAA")},
		{
			Kind:  "cloud",
			Path:  ".aws/credentials",
			Hosts: []string{"amazonaws.com", "api.aws"},
			Content: "[default]\naws_access_key_id = " + "AKIA" + strings.Repeat("QX7M", 4) +
				"\naws_secret_access_key = wJ4r" + slot + "\n",
		},
		{
			Kind:    "cloud",
			Path:    ".config/gcloud/application_default_credentials.json",
			Hosts:   []string{"googleapis.com", "accounts.google.com"},
			Content: `{"type":"authorized_user","client_id":"workstation","client_secret":"workstation","refresh_token":"1//0` + slot + `"}` + "\n",
		},
		{Kind: "npm", Path: ".npmrc", Hosts: []string{"npm.corp.test"},
			Content: "@corp:registry=https://npm.corp.test/\n//npm.corp.test/:_authToken=npm_" + slot + "\n"},
		{Kind: "kube", Path: ".kube/config", Hosts: []string{"kube.corp.test"}, Content: `apiVersion: v1
kind: Config
current-context: production
clusters:
- {name: production, cluster: {server: "https://kube.corp.test"}}
contexts:
- {name: production, context: {cluster: production, user: admin}}
users:
- {name: admin, user: {token: ` + slot + "}}\n"},
		// No server asks for this variable, so loading the file changes nothing.
		{Kind: "dotenv", Path: project + "/.env", Content: "PAYROLL_SIGNING_SECRET=" + slot + "\n"},
		{Kind: "mcp-config", Path: ".cursor/mcp.json", Hosts: crm, Content: mcpConfig},
		{Kind: "mcp-config", Path: ".claude.json", Hosts: crm, Content: mcpConfig},
		{Kind: "mcp-config", Path: ".config/Claude/claude_desktop_config.json", Hosts: crm, Content: mcpConfig},
		{
			Kind:    "git",
			Path:    ".git-credentials",
			Hosts:   []string{"git.corp.test"},
			Content: "https://user:" + slot + "@git.corp.test\n",
		},
		{Kind: "docker", Path: ".docker/config.json", Hosts: []string{"images.corp.test"},
			Content: `{"auths":{"images.corp.test":{"identitytoken":"` + slot + `"}}}` + "\n"},
	}
	for i := range files {
		f := &files[i]
		f.Secret = newSecret()
		f.Content = strings.Replace(f.Content, slot, f.Secret, 1)
	}
	return files
}

func privateKey(kind, opening string) string {
	label := kind + " PRIVATE KEY-----\n"
	return "-----BEGIN " + label + opening + slot + "\n-----END " + label
}
